import sys
from pathlib import Path

from codegen import python, reference, typescript
from codegen.contract import Contract

WRITERS = {
    "sdk/generated/types.py": python.types,
    "sdk/generated/operations.py": python.methods,
    "typescript/src/generated.ts": typescript.module,
    "docs/reference/operations.md": reference.page,
}

contract = Contract()
fresh = {Path(name): write(contract) for name, write in WRITERS.items()}
if "--check" in sys.argv:
    if stale := [str(path) for path, text in fresh.items() if path.read_text() != text]:
        sys.exit(f"Out of date: {', '.join(stale)}. Run `make generate`.")
else:
    for path, text in fresh.items():
        path.write_text(text)
