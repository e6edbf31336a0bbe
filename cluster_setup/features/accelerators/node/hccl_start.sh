# The end of device.sh on an Ascend node: tells a rank how HCCL starts, by the rank table or by a chief.
#
# The rank wrapper sources it after it has numbered the rank. The line before it sets table_size, and if that is not
# empty, table, first_rank and first_server.
# shellcheck disable=SC2154 # Those four.

export ASCEND_DEVICE_ID=$LOCAL_RANK HCCL_IF_IP=$CLUSTER_SETUP_ADDRESS
# PyTorch's launchers have settled the ranks and their master, and torch_npu needs no table.
if [ -z "$RANK_TABLE_FILE$TORCHELASTIC_RUN_ID$CROSS_RANK" ] && [ "$WORLD_SIZE" = "$table_size" ]; then
    # The table decides, in whatever order the launcher took the nodes.
    export RANK_TABLE_FILE=$table RANK=$((first_rank + LOCAL_RANK)) MASTER_ADDR=$first_server
fi
if [ "$RANK_TABLE_FILE" ]; then
    export RANK_SIZE=$WORLD_SIZE RANK_ID=$RANK
    unset CM_CHIEF_IP CM_CHIEF_PORT CM_CHIEF_DEVICE CM_WORKER_IP CM_WORKER_SIZE
else
    read -r chief _ < <(getent ahostsv4 "$MASTER_ADDR")
    export CM_CHIEF_IP=$chief CM_CHIEF_PORT=$((MASTER_PORT + 1)) CM_CHIEF_DEVICE=0
    export CM_WORKER_IP=$CLUSTER_SETUP_ADDRESS CM_WORKER_SIZE=$WORLD_SIZE
    unset RANK_TABLE_FILE RANK_SIZE RANK_ID
fi
