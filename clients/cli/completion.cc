#include "clients/cli/completion.h"

#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace vrnic::cli {
namespace {

constexpr char kCompletionScript[] =
    R"script(# Completion of vrnic for bash, from `vrnic completion bash`.

# The subcommands, options and operands of the command $1. After "=" stands what a value may be.
_vrnic_grammar() {
  case $1 in
@GRAMMAR@  esac
}

_vrnic() {
  local path=vrnic commands options operands given=0 i word item value='' words=''
  local current=${COMP_WORDS[COMP_CWORD]}
  _vrnic_grammar "$path"
  for ((i = 1; i < COMP_CWORD; i++)); do
    word=${COMP_WORDS[i]}
    if [[ $word == -- ]]; then
      if declare -F _command_offset >/dev/null; then
        _command_offset $((i + 1))
      elif ((i + 1 == COMP_CWORD)); then
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
      else
        mapfile -t COMPREPLY < <(compgen -f -- "$current")
      fi
      return
    elif [[ $word == [:=] ]]; then # bash cuts words at these.
      value=ANY
    elif [[ $value ]]; then
      value=''
    elif [[ " $options" == *" $word="* ]]; then
      value=" $options"
      value=${value#*" $word="}
      value=${value%% *}
    elif [[ " $commands " == *" $word "* ]]; then
      path+=" $word"
      _vrnic_grammar "$path"
    elif [[ $word != -* ]]; then
      given=$((given + 1))
    fi
  done
  if [[ ! $value && $current == -* ]]; then
    for item in $options; do words+=" ${item%%=*}"; done
  elif [[ ! $value ]]; then
    words=$commands
    read -ra operands <<<"$operands"
    value=${operands[given]-}
  fi
  case $value in
    FILE | DIR)
      compopt -o filenames 2>/dev/null
      mapfile -t COMPREPLY < <(compgen -f -- "$current")
      return
      ;;
    DEVICE) words=$("${COMP_WORDS[0]}" device list 2>/dev/null | awk 'NR > 1 { print $2 }' | tr -cd 'a-z0-9_\n-') ;;
    *,*) words=${value//,/ } ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -F _vrnic vrnic
)script";

// Its choices with a comma after each; or else a word that the script knows, or ANY.
std::string KindOfValue(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  if (const size_t open = type.find('{'); open != type.npos) {
    return type.substr(open + 1, type.find('}') - open - 1) + ",";
  }
  for (const char* known : {"FILE", "DIR", "DEVICE"}) {
    if (type.starts_with(known) || option.get_name() == known) return known;
  }
  return "ANY";
}

void AppendGrammar(const CLI::App& command, const std::string& path, std::string& grammar) {
  std::vector<std::string> options;
  std::vector<std::string> operands;
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_positional()) operands.push_back(KindOfValue(*option));
    for (const std::string& name : option->get_lnames()) {
      options.push_back("--" + name +
                        (option->get_items_expected_max() == 0 ? "" : "=" + KindOfValue(*option)));
    }
  }
  std::vector<std::string> names;
  for (const CLI::App* inner : command.get_subcommands({})) {
    if (inner->get_group().empty()) continue;  // It is hidden.
    names.push_back(inner->get_name());
    AppendGrammar(*inner, path + " " + inner->get_name(), grammar);
  }
  absl::StrAppendFormat(&grammar, "    '%s') commands='%s' options='%s' operands='%s' ;;\n", path,
                        absl::StrJoin(names, " "), absl::StrJoin(options, " "),
                        absl::StrJoin(operands, " "));
}

}  // namespace

std::string BashCompletion(const CLI::App& app) {
  std::string grammar;
  AppendGrammar(app, app.get_name(), grammar);
  return absl::StrReplaceAll(kCompletionScript, {{"@GRAMMAR@", grammar}});
}

}  // namespace vrnic::cli
