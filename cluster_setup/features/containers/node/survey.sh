# Asks for the container runtimes, the image files and the interfaces of Docker Swarm.
#
# It is given the first line of our files, the images' directory and the function list_images.

: "${header:?}" "${images:?}"

# In a container, the tunnel of Swarm shows only in what it takes off the MTU, without and with encryption.
section overlays; echo docker_gwbridge
[ -e /.dockerenv ] && grep -lxE '1450|1424' /sys/class/net/*/mtu | cut -d / -f 5
section runtimes
for each in apptainer singularity docker podman; do
    has $each || continue
    path=$(command -v $each)
    head -c 200 "$path" | grep -F "$header" >/dev/null && path=ours
    echo "$each=$path"
done
section images; [ -d "$images" ] && list_images
