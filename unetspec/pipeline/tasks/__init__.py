"""What an output can stand for. Each task is a file, and is named once here."""

from typing import Annotated

from pydantic import Field

from unetspec.pipeline.label_values import Labels
from unetspec.pipeline.tasks.base import DataFacts, Head, LearnedTask, Task
from unetspec.pipeline.tasks.image import ImageTask
from unetspec.pipeline.tasks.labels import LabelTask
from unetspec.pipeline.tasks.values import ValuesTask

AnyTask = Annotated[LabelTask | ImageTask | ValuesTask, Field(discriminator="kind")]
BY_TARGET: dict[str, type[LearnedTask]] = {"labels": LabelTask, "image": ImageTask}


def imported_task(head: Head, labels: Labels | None) -> AnyTask:
    """With these labels if they fit the output; otherwise what its form suggests."""
    if labels and not LabelTask.mismatch(head, len(labels.values)):
        return LabelTask.of(head, labels)
    return LabelTask.guess(head) or ValuesTask()


__all__ = [
    "BY_TARGET",
    "AnyTask",
    "DataFacts",
    "Head",
    "ImageTask",
    "LabelTask",
    "LearnedTask",
    "Task",
    "ValuesTask",
    "imported_task",
]
