# Prints an item for each file of this user's that a job may read without being told to.

home=$(getent passwd "$(id -u)" | cut -d : -f 6)
find "$home" "$home"/.{cache,conda,config,local} -maxdepth 0 -printf 'home\t%p\t%m %u:%g %y\n'
files home "$home"/.{bashrc,bash_profile,bash_login,bash_aliases,profile,pam_environment,condarc,nccl.conf} \
    "$home"/{.ssh,.openmpi,.pmix,.prte,.slurm,.local/bin,bin,*.py} "$home"/.local/lib/python*/site-packages \
    -maxdepth 1 ! -name 'known_hosts*' ! -name __pycache__ | sed -n 1,500p
