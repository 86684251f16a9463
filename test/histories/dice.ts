import fc from 'fast-check';

export class Dice {
  private readonly rolls: number[];

  constructor(seed: number) {
    this.rolls = fc.sample(fc.noBias(fc.nat(9999)), { seed, numRuns: 1000 });
  }

  below(limit: number): number {
    const roll = this.rolls.pop();
    if (roll === undefined) throw new Error('The history took more rolls than were drawn.');
    return roll % limit;
  }

  percent(chance: number): boolean {
    return this.below(100) < chance;
  }

  pick<T>(...choices: T[]): T {
    return choices[this.below(choices.length)] as T;
  }
}
