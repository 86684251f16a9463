import { type Images, runImages } from '../install/images.js';
import { checkOptions } from './check.js';
import type { StackOptions } from './options.js';
import { selectionFor } from './request.js';

/** The images that a deploy would use. It needs no cluster. */
export async function images(options: StackOptions = {}): Promise<Images> {
  checkOptions('images', options);
  return runImages(await selectionFor(options));
}
