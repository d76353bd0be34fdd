# Bash completion for Weft's tools. Flags, tests and devices are asked of the tools, so it cannot fall behind them.
# shellcheck shell=bash

# _weft_offer WORD: those lines of the standard input that start with it.
_weft_offer() {
  local choice
  while IFS= read -r choice; do
    if [[ $choice == "$1"* ]]; then COMPREPLY+=("$(printf %q "$choice")"); fi
  done
}

_weft_flags() { "$1" --help 2>/dev/null | sed -nE 's/^  (-[A-Za-z]|--[a-z]+)(, (--[a-z]+))?[[ ].*/\1 \3/p' | xargs -n 1 printf '%s\n'; }

_weft_info() { _weft_offer "$2" < <(_weft_flags "$1"); }

_weft_perftest() {
  local info=${1%weft_perftest}weft_info
  case $3 in
    -b | --json | --plot) compopt -o default 2>/dev/null ;;
    -t) _weft_offer "$2" < <("$1" --help | sed -n '/^Tests:/,$s/^  \([a-z_]*\).*/\1/p') ;;
    -x) _weft_offer "$2" < <("$info" -d 2>/dev/null | sed -n 's/^Transport \([a-z_]*\).*/\1/p' | sort -u) ;;
    -d) _weft_offer "$2" < <("$info" -d 2>/dev/null | sed -n 's/^Transport .*, device //p' | sort -u) ;;
    -D) _weft_offer "$2" < <(printf '%s\n' short bcopy zcopy) ;;
    -M) _weft_offer "$2" < <(printf '%s\n' single serialized multi) ;;
    -E) _weft_offer "$2" < <(printf '%s\n' poll sleep) ;;
    -m) _weft_offer "$2" < <(printf '%s\n' host cuda cuda-managed) ;;
    -[snwOWTpcR] | --duration | --wait) ;;
    *) if [[ $2 == -* ]]; then _weft_offer "$2" < <(_weft_flags "$1"); else _weft_offer "$2" < <(compgen -A hostname); fi ;;
  esac
}

_weft_run() {
  local index
  for ((index = 1; index < COMP_CWORD; ++index)); do
    [[ ${COMP_WORDS[index]} == -* || ${COMP_WORDS[index - 1]} =~ ^(-m|--mpi)$ ]] && continue
    # The launcher's own completion takes over, where the package bash-completion is loaded.
    if declare -F _command_offset >/dev/null; then _command_offset "$index"; else compopt -o default 2>/dev/null; fi
    return
  done
  case $3,$2 in
    -m,* | --mpi,*) _weft_offer "$2" < <(printf '%s\n' mpich ompi5 ompi4 ompi4-ofi) ;;
    *,-*) _weft_offer "$2" < <(_weft_flags "$1") ;;
    *) _weft_offer "$2" < <(compgen -c -- "$2") ;;
  esac
}

complete -F _weft_info weft_info
complete -F _weft_perftest weft_perftest
complete -F _weft_run weft_run
