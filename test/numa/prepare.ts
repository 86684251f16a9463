import { requireMachine } from '../node/requirements.js';
import { RUNTIME } from './disk.js';
import { findKernel } from './kernel.js';

// Checks the machine, and installs the control plane and the guest's kernel, while there still is a network.
await requireMachine({
  script: 'test:numa',
  programs: [...RUNTIME, 'qemu-system-x86_64', 'mke2fs'],
  packages: ['qemu-system-x86', 'e2fsprogs'],
  architecture: 'x64',
});
findKernel();
