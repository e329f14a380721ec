import os
from pathlib import Path

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Tests leave the user's own compile cache alone, and do not depend on the shell's flags.
os.environ.setdefault("PIRX_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "test-cache"))
for flag in ("FLAGS_enable_pir_api", "FLAGS_enable_pir_in_executor"):
    os.environ.pop(flag, None)
