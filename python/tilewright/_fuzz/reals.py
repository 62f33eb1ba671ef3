"""Writes expressions that round, and stores each through several uses. Values stay near 1 in magnitude."""

import dataclasses

from tilewright._fuzz.batches import FIRST_ROW, Batch, Span
from tilewright._fuzz.case import Claim
from tilewright._fuzz.choices import Choices, Path

LOWEST = "float('-inf')"
_FUSABLE = ["{} * {} + {}", "{} * {} + {} * {}", "{} * {} - {}", "{2} - {0} * {1}", "({} + {}) * {}"]
_FUSABLE += ["{} * {} - {} * {}", "{} * {} * {} + {}", "tl.fma({}, {}, {} * {})", "-({} * {}) + {}"]
_APPROXIMATE = [
    "{} / (tl.abs({}) + 0.7) + {}",
    "tl.exp(-tl.abs({} * {})) + {}",
    "tl.exp2({0} * -{0}) * {1} + {2}",
]
_APPROXIMATE += ["{} * tl.rsqrt(tl.abs({}) + 0.7) + {}"]


@dataclasses.dataclass(frozen=True)
class Real:
    """An expression in float32."""

    origin: Path
    text: str
    exact: bool = True
    """No sum or approximation leads to it, so the executors that share the IR give it the same bits."""

    def __str__(self) -> str:
        return self.text


class Block:
    """Columns of a program's rows: the block of `size` that has this `number`. One row may be a vector."""

    def __init__(self, batch: Batch, span: Span, size: int, number: str = "0", flat: bool = False) -> None:
        self.batch, self.draft, self.span, self.size, self.number = batch, batch.draft, span, size, number
        self.down, self.across = ("", "") if flat else ("[:, None]", "[None, :]")
        self.shape = (size,) if flat else (batch.tile_rows, size)
        self.columns = self.draft.name("cols")
        self.draft.write(f"{self.columns} = {number} * {size} + tl.arange(0, {size})")
        self.inside = f"({self.columns} < {span.bound}){self.across}"
        self.mask = self.inside if flat else f"(rows < M){self.down} & {self.inside}"
        self.tiles: list[Real] = []
        self.statistics: list[Real] = []
        """One number for each row."""
        self.inputs: list[str] = []

    def named(self, c: Choices, text: str, *operands: Real, exact: bool = True) -> Real:
        self.draft.write(f"{(name := self.draft.name('x'))} = {text}")
        self.draft.elements += self.batch.tile_rows * self.size
        return Real(c.path, name, exact and all(x.exact for x in operands))

    def pointers(self, matrix: str) -> str:
        return f"{matrix} + rows{self.down} * {self.span.pitch} + {self.columns}{self.across}"

    def load(self, c: Choices, matrix: str | None = None) -> Real:
        dtype = "float32" if self.draft.has_dots and c.chance("wide", 0.5) else self.draft.dtype
        self.inputs.append(matrix or self.batch.matrix("input", dtype, self.span))
        return self.named(c, f"tl.load({self.pointers(self.inputs[-1])}, {self.mask}, 0.0).to(tl.float32)")

    def rotated(self, c: Choices) -> Real:
        """Only a guard shows that the remainders do not jump, so a later variant loads no vectors."""
        self.draft.features.add("rotated reals")
        matrix, shift = self.batch.matrix("input", self.draft.dtype, self.span), self.batch.argument("by", 32)
        columns = f"(({self.columns} + {shift}) % {self.span.bound}){self.across}"
        at = f"{matrix} + rows{self.down} * {self.span.pitch} + {columns}"
        return self.named(c, f"tl.load({at}, (rows < M){self.down}, 0.0).to(tl.float32)")

    def scalar(self, c: Choices, value: float) -> Real:
        literal = f"tl.full((), {value}, tl.float32)"
        return Real(c.path, literal if c.chance("literal", 0.3) else self.batch.argument("s", value))

    def tile(self, c: Choices, budget: int) -> Real:
        """`budget` limits the depth of the expression."""
        weights = {"load": 1.0 if self.tiles else 3.0, "known": 4.0 * bool(self.tiles)}
        if budget > 0:
            weights = {name: weight / (2 * budget) for name, weight in weights.items()}
            weights |= {"fusable": 5, "approximate": 1.5, "chosen": 1, "in another type": 0.7}
        kind = c.weighted("value", weights)
        if kind == "known":
            return c.among("which", self.tiles)
        x = (
            self.load(c)
            if kind == "load"
            else self.computed(c, kind, self.tile(c / "x", budget - 1), budget - 1)
        )
        self.tiles.append(x)
        return x

    def _operand(self, c: Choices, budget: int) -> Real:
        kind = c.weighted("operand", {"scalar": 3, "tile": 4, "weights": 1, "statistic": 1.5})
        if kind == "scalar":
            return self.scalar(c, c.pick("value", [0.7, 0.3, -1.1, 1 / 3]))
        if kind == "weights":
            at = f"{self.batch.shared('float32', self.span.count)} + {self.columns}{self.across}"
            return self.named(c, f"tl.load({at}, {self.inside}, 0.0)")
        if kind == "tile":
            return self.tile(c / "tile", budget)
        if self.statistics and not c.chance("new", 0.3):
            x = c.among("which", self.statistics)
        else:
            x = self.reduced(c / "reduce", self.tile(c / "tile", budget))
        return dataclasses.replace(x, text=x.text + self.down)

    def computed(self, c: Choices, kind: str, first: Real, budget: int) -> Real:
        self.draft.features.add(f"{kind} reals")
        forms = {"approximate": _APPROXIMATE, "chosen": ["tl.maximum({}, {})", "tl.where({test}, {}, {})"]}
        form = c.pick("form", forms.get(kind, _FUSABLE))
        count = form.count("{}") or 3
        operands = [first, *(self._operand(c / n, budget) for n in range(1, count))]
        if kind == "in another type":
            dtype = c.pick("type", ["float16", "bfloat16", "float64"])
            text = f"({form.format(*(f'{x}.to(tl.{dtype})' for x in operands))}).to(tl.float32)"
        else:
            text = form.format(*operands, test=self.test(c / "test") if "test" in form else "")
        return self.named(c, text, *operands, exact=kind != "approximate")

    def test(self, c: Choices) -> str:
        """Holds in the first column."""
        if c.chance("diagonal", 0.6):
            self.batch.arguments[FIRST_ROW] = 0
            shift = c.pick("shift", [0, self.size, 5])
            return f"((rows + {FIRST_ROW} + {shift}){self.down} >= {self.columns}{self.across})"
        return self.inside

    def reduced(self, c: Choices, x: Real) -> Real:
        kind = c.pick("kind", ["sum", "sum", "squares", "max"])
        self.draft.features.add("reduced reals")
        terms = f"{x} * {x}" if kind == "squares" else x.text
        if c.chance("masked", 0.5):
            terms = f"tl.where({self.inside}, {terms}, {LOWEST if kind == 'max' else 0.0})"
        text = f"tl.max({terms}, -1)" if kind == "max" else f"tl.sum({terms}, -1) * {1 / self.size}"
        self.statistics.append(self.named(c, text, x, exact=kind == "max"))
        return self.statistics[-1]

    def store(self, x: Real, dtype: str = "float32", kind: str | None = None) -> str:
        matrix = self.batch.matrix(kind or ("exact" if x.exact else "rounded"), dtype, self.span)
        self.draft.write(f"tl.store({self.pointers(matrix)}, {x}, {self.mask})")
        return matrix

    def store_by_row(self, x: Real, kind: str | None = None) -> str:
        """A number for each row and block."""
        blocks = -(-self.span.count // self.size)
        pitch = self.batch.argument("blocks", blocks)
        kind = kind or ("exact" if x.exact else "rounded")
        matrix = self.batch.matrix(kind, "float32", Span(blocks, pitch, pitch))
        self.draft.write(f"tl.store({matrix} + rows * {pitch} + {self.number}, {x}, rows < M)")
        return matrix

    def observe(self, c: Choices, x: Real, is_last: bool) -> None:
        """Unless `is_last`, the block's inputs may be loaded again afterwards."""
        uses = [use for use in ("maximum", "marks", "checksum", "bits") if c.chance(use, 0.3)]
        self.draft.features.update(f"its own {use}" for use in uses)
        claims, masked = [], f"tl.where({self.inside}, {x}, {LOWEST})"
        if {"maximum", "marks"} & set(uses):
            top = self.named(c, f"tl.max({masked}, -1)", x)
            claims.append(("maximum", self.store_by_row(top)))
            if "marks" in uses:
                part = c.among("part", [x, *self.tiles])
                marks = self.named(c, f"tl.where({x} == {top}{self.down}, tl.abs({part}) + 1, 0.0)")
                ones = self.named(c, f"tl.abs({top}) + 1")
                stored = self.store(marks, kind="marks"), self.store_by_row(ones, "marks")
                self.batch.claims.append(Claim("marks", *stored))
        if "checksum" in uses:
            bits = f"tl.where({self.inside}, {x}.to(tl.int32, bitcast=True), 0)"
            total = self.named(c, f"tl.sum({bits}, -1).to(tl.float32, bitcast=True)")
            claims.append(("checksum", self.store_by_row(total, "checksum")))
        if "bits" in uses:
            claims.append(("bits", self.store(x)))
        dtype = "float32" if claims else c.pick("type", [self.draft.dtype, "float32"])
        matrix = self.store(x, dtype)
        self.batch.claims += [Claim(fold, matrix, other) for fold, other in claims]
        alike = [name for name in self.inputs if self.batch.dtype_of(name) == dtype]
        if is_last and alike:
            self.batch.in_place[matrix] = c.pick("over", alike)
