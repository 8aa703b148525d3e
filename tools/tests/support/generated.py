"""A seeded C program with inlined, removed and identical functions, each of which knows its own lines."""

import random

UNITS = 3


class Program:
    def __init__(self, seed):
        self.owners = {}  # The function of each file and line.
        self.sources = {}
        self._random = random.Random(seed)
        called = [name for unit in range(UNITS) for name in self._unit(unit)]
        self._begin("main.c", [f"void {name}(int);" for name in called] + ["volatile int sink;"])
        self._function("int", "main", [*(f"{name}(n);" for name in called), "return 0;"])

    def _begin(self, file, lines):
        self._file = file
        self.sources[file] = lines

    def _function(self, kind, name, body):
        lines = self.sources[self._file]
        parameters = "int n, char **words" if name == "main" else "int n"
        for line in [f"{kind} {name}({parameters})", "{", *body, "}"]:
            lines.append(line)
            self.owners[self._file, len(lines)] = name

    def _statements(self, count):
        return [f"sink {self._random.choice('+^|')}= n * {self._random.randrange(3, 999)};" for _ in range(count)]

    def _unit(self, unit):
        """Returns the functions that main calls."""
        inline, whole = "static inline __attribute__((always_inline)) void", "__attribute__((noinline)) void"
        self._begin(f"unit{unit}.c", ["extern volatile int sink;"])
        self._function(inline, f"inner{unit}", self._statements(2))
        self._function(inline, f"outer{unit}", [*self._statements(1), f"inner{unit}(n + 1);", *self._statements(1)])
        # Long enough to reach from address 0 over the code that stays.
        self._function(whole, f"removed{unit}", [*self._statements(400), f"outer{unit}(n);"])
        called = []
        for number in range(4):
            called.append(f"work{unit}_{number}")
            loop = ["for (int i = 0; i < n; i++)", f"outer{unit}(i);"]
            self._function(whole, called[-1], [*self._statements(self._random.randrange(1, 6)), *loop])
        # The same code within each unit and across them. One kind has a name like a C library's aliases.
        for prefix in ("audio", "video", "_text"):
            called.append(f"{prefix}_loop{unit}")
            self._function(inline, f"{prefix}_step{unit}", ["sink += n * 3;", "sink ^= 5;"])
            self._function(whole, called[-1], ["for (int i = 0; i < n; i++)", f"{prefix}_step{unit}(i);"])
        return called

    def write(self, folder):
        for file, lines in self.sources.items():
            (folder / file).write_text("\n".join(lines) + "\n")
        return list(self.sources)
