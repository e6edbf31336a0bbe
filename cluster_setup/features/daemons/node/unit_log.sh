# Prints the end of what the service `unit` has logged in the last `seconds`: from its file under `logs`, if it
# has one, and then from the journal. The file's lines are given the journal's form, so that repeats can be dropped.

: "${unit:?}" "${seconds:?}" "${logs?}"

file=$logs/$unit.log
if [ -n "$logs" ] && [ -f "$file" ] && [ ! -L "$file" ]; then
    since=$(date --date="$seconds seconds ago" +'[%FT%T')
    tail -n 60 "$file" | LC_ALL=C awk -v since="$since" -v unit="$unit" \
        '/^\[[0-9]/ && $1 >= since { sub(/^[^ ]+/, unit ":"); print }' || true
fi
journalctl --unit "$unit" --since="-${seconds}s" --lines 60 --output cat --no-pager
