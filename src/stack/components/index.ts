// Every component, one line each. Their sections of tasd.yaml, their words on the command line and their order follow.
export { api } from './api.js';
export { nfd } from './nfd.js';
export { routing } from './routing.js';
export { rte } from './rte.js';
export { scheduler } from './scheduler.js';
