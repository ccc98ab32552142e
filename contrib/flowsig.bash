# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Bash completion for flowsig and flowsigd. Every word comes from the program that is being
# completed, so there is no list here to fall behind it.

_flowsig_offer() {
	local word words

	# Not compgen -W, which would expand what the program printed.
	read -rd '' -a words
	for word in "${words[@]}"; do
		[[ $word == "$current"* ]] && COMPREPLY+=("$word")
	done
}

# Completes the value of the option $1, by its placeholder in the help.
_flowsig_value() {
	local pattern=" $1(, --[a-z-]+)? ([A-Z]+)"

	[[ $help =~ $pattern ]]
	case ${BASH_REMATCH[2]:-} in
	FILE | OUT) compopt -o default ;;
	DIR) compopt -o dirnames ;;
	"" | NAME)
		[[ $command =~ ^(sign|verify|plan)$ ]] || return
		# A word that no option takes is refused with a list of those that it does.
		_flowsig_offer < <("$program" "${command/plan/sign}" "$1" '?' 2>&1 |
			sed -n 's/,//g; s/.* is not one of: //p')
		;;
	esac
}

# Completes argument number $1, from 0, by the command's line in the table of commands.
_flowsig_argument() {
	local places

	read -ra places < <(sed -En "s/^  $command(( [][A-Z.]+| [a-z]+\|[a-z|]+)*)( .*)?$/\1/p" \
		<<<"$usage" | sed 's/[][]//g; s/OPTION\.\.\.//')
	case ${places[$1]:-} in
	FILE | IN | OUT) compopt -o default ;;
	*\|*) _flowsig_offer <<<"${places[$1]//|/ }" ;;
	FLOW)
		_flowsig_offer < <("$program" -j show 2>/dev/null |
			grep -oE '"name": "[[:alnum:]_.-]+", "direction": "verify"' | cut -d'"' -f4)
		;;
	esac
}

# In the help, an option with no value is followed by two spaces.
_flowsig_takes_value() {
	local bare=" $1(, --[a-z0-9-]+)?  "

	[[ $1 != *=* && $1 != -j && $1 != --json && $1 != -h && $1 != --help ]] &&
		! [[ $help =~ $bare ]]
}

_flowsig() {
	local program=${1/#\~\//$HOME/} current=$2 command='' option='' arguments=0
	local usage help commands word

	COMPREPLY=()
	usage=$("$program" --help 2>/dev/null) || return 0
	help=$usage
	commands=$(sed -En 's/^  ([a-z]+) .*/\1/p' <<<"$usage")
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		if [[ $word == [=:] ]]; then
			# Bash splits words at these, so what follows is more of the last.
			option=${option:-$word}
		elif [[ $option ]]; then
			option=
		elif [[ $word == -?* ]]; then
			_flowsig_takes_value "$word" && option=$word
		elif [[ $command ]]; then
			((++arguments))
		elif grep -qxF -- "$word" <<<"$commands"; then
			command=$word
			help=$("$program" "$command" --help 2>/dev/null)
		else
			return 0
		fi
	done

	if [[ $option ]]; then
		[[ $option =~ ^-[a-z0-9-]+$ ]] && _flowsig_value "$option"
	elif [[ $current == -* || ! $commands ]]; then
		_flowsig_offer < <(grep -oE -- '--[a-z][a-z0-9-]*' <<<"$help --help" | sort -u)
	elif [[ $command ]]; then
		_flowsig_argument "$arguments"
	else
		_flowsig_offer <<<"$commands"
	fi
	return 0
}

complete -F _flowsig flowsig flowsigd
