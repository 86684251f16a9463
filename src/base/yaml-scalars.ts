import { integer } from './json.js';

// What an unquoted value means to kubectl, Helm and the kubelet. They read YAML 1.1 with Go's rules for numbers.

const TRUE = /^(y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE)$/;
const FALSE = /^(n|N|no|No|NO|off|Off|OFF|false|False|FALSE)$/;
const INTEGER = /^([-+]?)(0x[\da-f]+|0o[0-7]+|0b[01]+|0[0-7]*|[1-9]\d*)$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
/** After a leading dot, an underscore may stand only between two digits. */
const FRACTION = /^\.\d(_?\d)*(e[-+]?\d(_?\d)*)?$/i;

/** The number as it would be after a trip through JSON, which writes 1e3 as 1000 and a negative zero as 0. */
function asInJson(value: number): number | bigint {
  return /^-?\d+$/.test(String(value)) ? integer(BigInt(String(value))) : value;
}

function integerOf(text: string): number | bigint | undefined {
  const [, sign, digits] = INTEGER.exec(text.replace(/^0b([-+])/, '$10b')) ?? [];
  if (!digits) return undefined;
  const value = BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
  if (BigInt.asIntN(64, value) === value) return integer(value);
  return !sign && BigInt.asUintN(64, value) === value ? asInJson(Number(value)) : undefined;
}

/** The number that Kubernetes reads in an unquoted value, if it reads one. */
export function numberOf(text: string): number | bigint | undefined {
  if (/^[-+]?\.(inf|Inf|INF)$|^\.(nan|NaN|NAN)$/.test(text)) return NaN;
  if (!/^[-+\d]/.test(text) && !FRACTION.test(text)) return undefined;
  const plain = text.replaceAll('_', '');
  const float = FLOAT.test(plain) ? Number(plain) : NaN;
  return integerOf(plain) ?? (Number.isFinite(float) ? asInJson(float) : undefined);
}

/** The boolean that Kubernetes reads in an unquoted value, if it reads one. */
export function booleanOf(text: string): boolean | undefined {
  return TRUE.test(text) || (FALSE.test(text) ? false : undefined);
}
