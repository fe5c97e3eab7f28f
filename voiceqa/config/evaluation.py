"""The `evaluation` section of an experiment's config."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from voiceqa.config.loading import Settings


class EvaluationConfig(Settings):
    protocol: Literal["split", "kfold", "sites", "leave_one_patient_out"] = "split"
    folds: int = Field(default=5, ge=2)
    repeats: PositiveInt = 1
    # Cross-validate among the single split's train and dev patients, to select settings.
    exclude_test_patients: bool = False

    @model_validator(mode="after")
    def _check_protocol(self) -> Self:
        if self.exclude_test_patients and self.protocol == "split":
            raise ValueError(
                "exclude_test_patients requires a cross-validation, got protocol: split"
            )
        return self
