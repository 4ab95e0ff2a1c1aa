"""What to write in place of the attributes of NumPy's and pandas' objects that an Array lacks."""

_ADVICE = {
    "at iat xs get sel": "x.loc[label] or x.iloc[position]",
    "diff pct_change": "np.diff(x), or x - x.shift(1, fill_value=first) to keep the labels",
    "where mask": "np.where(condition, x, other)",
    "rename rename_axis set_axis set_index reset_index droplevel swaplevel": (
        "wp.Array(x.values, labels), with the labels that you want"
    ),
    "drop": "x.loc[x.index.drop(labels)]",
    "sort_index": "x.loc[x.index.sort_values()]",
    "unstack pivot": "np.stack([x.loc[key] for key in keys]), or declare one axis for each level",
    "reindex_like align fillna": "x.reindex(labels, fill_value=0)",
    "apply map agg transform pipe": "the function of the whole Array, such as np.exp(x)",
    "rolling": "np.lib.stride_tricks.sliding_window_view(x, n).sum(axis=-1)",
    "resample": "x.groupby(function_of_a_label).sum()",
    "value X varValue solution_value": "s.value(x) or s['x'], for a solution s = m.solve()",
    "flat": "x.ravel()",
    "numel size1 size2 is_scalar": "x.size or x.shape, or casadi.MX(x) for CasADi's own object",
}
_INSTEAD = {name: advice for names, advice in _ADVICE.items() for name in names.split()}
_OTHERWISE = "it with arithmetic, indexing and NumPy's functions, or use it after the solve"


def missing(name: str) -> AttributeError:
    return AttributeError(f"An Array has no {name!r}. Write {_INSTEAD.get(name, _OTHERWISE)}.")
