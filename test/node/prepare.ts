import { requireMachine } from './requirements.js';

// Checks the machine and installs the control plane, while there still is a network.
await requireMachine({ script: 'test:node', programs: ['findmnt'] });
