"""One trace of a real kernel in many forms: see data/text-forms.sh."""

from oetrace import api

ODD_NAME = "x-1 [0] 1.0: y"


def rows(trace, table, *names):
    columns = trace.table(table)
    return list(zip(*(columns[name].tolist() for name in names), strict=True))


def loaded(path, **options):
    return api.load_trace(path, api.open_store(), **options)
