#!/usr/bin/env node
import { main } from '../dist/cli.js';

const code = await main(process.argv, process);
process.exitCode ||= code;
