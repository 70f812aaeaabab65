"""What every group of settings shares."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

DAY = 86_400
Address = Annotated[str, Field(pattern=r"^\S+:\d{1,5}$")]
ModelName = Annotated[str, Field(pattern=r"^[\w-]+:\S+$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
