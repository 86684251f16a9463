import type { Descriptor } from '../../descriptor.js';

export const completion: Descriptor = {
  name: 'completion',
  argument: '<shell>',
  choices: ['bash', 'zsh', 'fish'],
  helpGroup: 'Other',
  summary: 'print completion for bash, zsh or fish',
  examples: ['completion fish > ~/.config/fish/completions/tasd.fish'],
  groups: [],
  uses: [],
  body: () => import('./run.js'),
};
