# Conda's deactivation hook, for any shell: gives back the values that `imported` has kept.
# Conda puts the PATH back by itself.

for _name in $(set | sed -n 's/^_cluster_setup_was_\([A-Za-z0-9_]*\)=.*/\1/p'); do
    eval "_was=\${_cluster_setup_was_$_name-}"
    if [ "$_name" = PATH ]; then :; elif [ "$_was" ]; then export "$_name=${_was#x}"; else unset "$_name"; fi
    unset "_cluster_setup_was_$_name"
done
