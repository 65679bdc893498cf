"""Grows a program from its seed, one rule at a time."""

from harness.generator.dice import Dice, Unfit
from harness.generator.program import Program, has_dynamic_size, unused
from harness.generator.sketch import Rule, Sketch
from harness.generator.themes import FOLLOWERS, THEMES, Theme
from harness.generator.values import DYNAMIC, Variable, most_elements

# Twelve operators take twice as long as two, but more often die of one before any is compared.
_LENGTHS = {2: 1, 3: 2, 4: 3, 5: 3, 6: 3, 7: 3, 8: 3, 10: 3, 12: 2}
_MOST_INPUT_ELEMENTS, _MOST_TRIES = 3000, 200
_PROGRAMS_PER_SEED = 2**32


def generate(seed: int, number: int) -> Program:
    """The same two numbers, which are not negative, give the same program everywhere."""
    dice = Dice(seed * _PROGRAMS_PER_SEED + number)
    theme, length = dice.weighted(THEMES), dice.weighted(_LENGTHS)
    while len((sketch := _grown(dice, theme, length)).statements) < 2:
        pass
    results = [one.result.name for one in sketch.statements]
    outputs = [*unused(sketch.statements)]
    outputs += [name for name in results if name not in outputs and dice.chance(theme.exposed)]
    if dice.chance(0.08):
        # An input, a weight, or an output that is there already.
        outputs.append(dice.among([*(leaf.value.name for leaf in sketch.leaves), *outputs]))
    return Program(
        f"program_{seed}_{number}",
        tuple(sketch.leaves),
        tuple(sketch.statements),
        tuple(dice.shuffled(outputs)),
        dice.weighted(theme.flows),
        strict=dice.chance(0.04),
        called_again=dice.chance(0.3),
        dynamic=has_dynamic_size(sketch.leaves),
    ).part(tuple(sketch.statements))


def _grown(dice: Dice, theme: Theme, length: int) -> Sketch:
    sketch = Sketch(dice, theme.extreme, theme.mixed, 0.7 if dice.chance(0.06) else 0)
    sketch.values.append(_first_input(sketch, theme))
    last: Rule | None = None
    for _ in range(_MOST_TRIES):
        if len(sketch.statements) >= length:
            break
        operand, rules = sketch.values[-1], theme.rules
        if last in FOLLOWERS and dice.chance(0.4):
            rules = {rule: odds for rule, odds in FOLLOWERS[last].items() if rule in rules} or rules
        elif dice.chance(theme.branching):
            operand = dice.among(sketch.values[-4:])
        rule = dice.weighted(rules)
        last = rule if _applied(sketch, rule, operand) else last
    return sketch


def _first_input(sketch: Sketch, theme: Theme) -> Variable:
    dice = sketch.dice
    rank = dice.weighted(theme.ranks)
    while True:
        shape = [dice.weighted(theme.sizes) for _ in range(rank)]
        if rank and dice.chance(0.15):
            shape[dice.pick(0, dice.between(0, rank - 1))] = DYNAMIC
        if most_elements(tuple(size or 1 for size in shape)) <= _MOST_INPUT_ELEMENTS:
            return sketch.leaf(dice.weighted(theme.dtypes), tuple(shape), role="input")


def _applied(sketch: Sketch, rule: Rule, operand: Variable) -> bool:
    """A rule that does not fit leaves nothing behind."""
    leaves, statements, values = len(sketch.leaves), len(sketch.statements), len(sketch.values)
    try:
        rule(sketch, operand)
    except Unfit:
        del sketch.leaves[leaves:], sketch.statements[statements:], sketch.values[values:]
        return False
    return True
