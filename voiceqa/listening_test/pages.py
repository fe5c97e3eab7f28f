"""Render the self-contained pages of templates/."""

import math
from functools import cache

import jinja2


def render_page(template_name: str, **variables: object) -> str:
    """Render a template, with all text escaped as HTML."""
    return _create_environment().get_template(template_name).render(variables)


@cache
def _create_environment() -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(name) for name in (__package__, "voiceqa.reports")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals["isfinite"] = math.isfinite
    return environment
