# shellcheck shell=bash
# Source this to set variables from `--some-name value` or `--some_name=value`.
# The caller lists the names that it takes in the array `options`, and sets `help_message`.
# An option that is also in `repeatable` accumulates its values, one per line.
# shellcheck disable=SC2154

while [ $# -gt 0 ]; do
    if [[ $1 == -h || $1 == --help ]]; then
        echo "$help_message"
        exit 0
    fi
    _flag=${1%%=*}
    _name=${_flag#--}
    _name=${_name//-/_}
    _previous_values=""
    if [[ $_name =~ ^[a-z_]+$ && " ${repeatable[*]:-} " == *" $_name "* ]]; then
        _previous_values=${!_name:+${!_name}$'\n'}
    fi
    if [[ $1 != --* || ! $_name =~ ^[a-z_]+$ || " ${options[*]} " != *" $_name "* ]]; then
        echo "error: unknown option $_flag; see --help" >&2
        exit 2
    elif [[ $1 == *=* ]]; then
        printf -v "$_name" %s "$_previous_values${1#*=}"
        shift
    elif [[ $# -ge 2 && $2 != --* ]]; then
        printf -v "$_name" %s "$_previous_values$2"
        shift 2
    elif [[ ${!_name} == true || ${!_name} == false ]]; then
        printf -v "$_name" true  # a boolean flag without a value
        shift
    else
        echo "error: $1 needs a value" >&2
        exit 2
    fi
done
