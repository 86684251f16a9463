import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';

// Each script asks "tasd __complete", so it stays right across upgrades.
const SCRIPTS: Record<string, string> = {
  bash: `_tasd() {
  local IFS=$'\\n'
  COMPREPLY=($(tasd __complete "\${COMP_WORDS[@]:1:COMP_CWORD}"))
}
complete -o default -F _tasd tasd
`,
  zsh: `#compdef tasd
_tasd() {
  local -a found
  found=(\${(f)"$(tasd __complete "\${(@)words[2,CURRENT]}")"})
  if (( \${#found} )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _tasd ]]; then _tasd "$@"; else compdef _tasd tasd; fi
`,
  fish: `function __tasd_complete
  set -l current (commandline -ct)
  set -l found (tasd __complete (commandline -opc)[2..-1] "$current")
  if set -q found[1]
    printf '%s\\n' $found
  else
    __fish_complete_path "$current"
  end
end
complete -c tasd -f -a '(__tasd_complete)'
`,
};

export const completionCommand = defineCommand({
  name: 'completion',
  argument: '<shell>',
  choices: ['bash', 'zsh', 'fish'],
  helpGroup: 'Other',
  summary: 'print completion for bash, zsh or fish',
  examples: ['completion fish > ~/.config/fish/completions/tasd.fish'],
  groups: [],
  uses: [],
  load: () => Promise.resolve(),

  run(call) {
    call.terminal.out.write(SCRIPTS[call.choice()] ?? '');
    return EXIT.done;
  },
});
