"""``python -m tests.benchmarks [NAME ...]`` prints each benchmark's table. Run it on an idle machine."""

import pkgutil
import subprocess
import sys
from pathlib import Path

names = [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.name[0] != "_"]
if unknown := set(sys.argv[1:]) - set(names):
    sys.exit(f"No benchmark is called {min(unknown)}. Choose from: {', '.join(names)}.")
for name in sys.argv[1:] or names:
    print(f"\n## {name}\n", flush=True)
    # Each in its own process, so that none inherits another's memory or warm caches.
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"], check=True)
