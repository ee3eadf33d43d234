"""Pictures, HTML and text, drawn from a run's record and never from a `Run`.

- The view models say what is shown: `run_view.py` for a run, `scoreboard.py` and `case_grid.py`
  for a comparison, and `output_view.py` for all that one cell shows.
- The renderers draw them: `layout.py` and `picture.py` as SVG, `html.py` as static HTML, `text.py`
  as plain text, and `explorer/` as the interactive view.
- `questions.py` lists the calls that wait for the user's approval.
- `bundles.py` packs the result for a notebook, and `exports.py` for a file or a DataFrame.
- `blocks.py`, `escaping.py`, `labels.py` and `theme.py` are helpers that the renderers share.
"""
