import { writeFileSync } from 'node:fs';
import { reference } from './reference.js';

for (const [path, text] of reference()) writeFileSync(path, text);
