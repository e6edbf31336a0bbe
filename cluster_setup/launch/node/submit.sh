# Runs `submit`, which prints a batch job's ID, and sets `id`. `find_output` then prints the file in `directory` that
# open_output.sh has chosen for the job `name`, or will choose.
: "${directory:?}" "${name:?}"

# A share may know root as nobody.
is_my_output() {
    [[ $(LC_ALL=C stat -c '%u %A' "$1" 2>/dev/null) =~ ^([0-9]+)\ -rw-------$ ]] &&
        ((BASH_REMATCH[1] == EUID || (EUID == 0 && BASH_REMATCH[1] == 65534)))
}

find_output() {
    local usual=$directory/slurm-$id.out other=$directory/slurm-$id.$name.out
    if [[ $earlier == *"$usual"* ]] || is_my_output "$other" ||
        { [[ -e $usual || -L $usual ]] && ! is_my_output "$usual"; }; then
        printf '%s\n' "$other"
    else
        printf '%s\n' "$usual"
    fi
}

earlier=$(printf '%s\n' "$directory"/slurm-*.out) # IDs start again from 1 if Slurm loses its state.
id=$(submit)
id=${id%%;*}
