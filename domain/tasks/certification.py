"""The checklist that a task must pass before it may run offline.

It checks only the submitted evidence, and never looks at the code.
"""

from collections.abc import Iterator, Mapping
from typing import Any

SAFE_RISKS = ("safe_noop", "read_only", "idempotent_effectful")
CONTRACTS = (
    "input_contract",
    "equivalence_contract",
    "managed_primitive_contract",
    "side_effect_contract",
    "idempotency_contract",
    "cost_contract",
    "failure_contract",
    "observability_contract",
)
ATTESTATIONS = (
    "no_hardcoded_live_observations",
    "no_removed_validation_gates",
    "no_reordered_side_effects",
    "no_discarded_recovery_branches",
    "no_static_runtime_assumptions",
    "no_ad_hoc_logic_replaced_managed_primitives",
)


def rejection_reasons(evidence: Mapping[str, Any]) -> Iterator[str]:
    """Yield what is wrong with the evidence. Each reason begins with the path of a field."""

    def part(name: str) -> Mapping[str, Any]:
        return evidence[name] if isinstance(evidence.get(name), dict) else {}

    if evidence.get("risk_classification") not in SAFE_RISKS:
        yield f"risk_classification must be one of {', '.join(SAFE_RISKS)}"
    for name in CONTRACTS:
        if not part(name):
            yield f"{name} must be an object that is not empty"
    primitives = part("managed_primitive_contract")
    if primitives.get("preserved") is not True:
        yield "managed_primitive_contract.preserved must be true"
    if primitives.get("ad_hoc_replacements"):
        yield "managed_primitive_contract.ad_hoc_replacements must be empty"
    if part("cost_contract").get("bounded") is not True:
        yield "cost_contract.bounded must be true"
    for name in ATTESTATIONS:
        if part("attestations").get(name) is not True:
            yield f"attestations.{name} must be true"
