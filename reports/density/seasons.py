"""The daily and weekly shape that a stream's model has learned."""

import numpy as np

from densiflow.reports import charts
from densiflow.reports.charts import GREEN
from densiflow.reports.views import Card
from densiflow.schemas.density_messages import Season

_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MINUTES_A_DAY = 1440


def card(season: Season, prefix: str, height: int) -> Card:
    days = 1 if season.period == "day" else len(_DAYS)
    minutes = np.linspace(0, days * _MINUTES_A_DAY, len(season.expected), endpoint=False)
    hints = [
        f"{_DAYS[int(minute // _MINUTES_A_DAY)]} " * (days > 1) + _time_of_day(minute)
        for minute in minutes
    ]
    hover = {"hovertext": hints, "hovertemplate": "%{hovertext}<br>%{y:,.5~r}<extra></extra>"}
    shape = charts.line(charts.numbers(minutes), season.expected, GREEN, 1.8, **hover)
    if days == 1:
        ticks = np.arange(0, _MINUTES_A_DAY, _MINUTES_A_DAY // 4).tolist()
        labels = list(map(_time_of_day, ticks))
    else:
        ticks, labels = (_MINUTES_A_DAY * np.arange(days)).tolist(), list(_DAYS)
    x = charts.axis(tickvals=ticks, ticktext=labels, range=[0, days * _MINUTES_A_DAY])
    title = "daily shape" if days == 1 else "weekly shape"
    return Card(
        prefix + title if prefix else title.capitalize(),
        f"What the model expects over a {season.period}, in {season.time_zone}.",
        charts.figure([shape], x, charts.axis(), height, hovermode="x"),
    )


def _time_of_day(minute: float) -> str:
    return f"{int(minute) % _MINUTES_A_DAY // 60:02}:{int(minute) % 60:02}"
