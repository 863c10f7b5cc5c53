"""Data as people really have it: the same result, or a message that names the cause."""

import numpy as np
import polars as pl
import pytest

from matchwatch import InputError, analyze

ROW = pl.int_range(pl.len())


def changed(name, value, where=ROW == 4):
    return pl.when(where).then(pl.lit(value)).otherwise(pl.col(name).cast(pl.String)).alias(name)


@pytest.mark.parametrize(
    ("change", "formula", "options", "cause"),
    [
        (pl.lit(1).alias("rank1"), "rank1 ~ blur", {}, "rank1 is constant"),
        (pl.lit(2.5).alias("score"), "score ~ blur", {}, "score is constant"),
        (changed("rank1", "2"), "rank1 ~ blur", {"family": "binomial"}, "line 5: .* not binary"),
        ([], "gender ~ blur", {}, "must be a number, or binary"),
        (changed("blur", "high"), "score ~ blur", {}, "line 5: blur 'high' is not a number"),
        (changed("blur", "inf"), "score ~ blur", {}, "line 5: blur is infinite"),
        (changed("blur", "0"), "score ~ log(blur)", {}, r"line 5: log\(blur\) is not defined"),
        (changed("blur", "NA", True), "score ~ blur", {}, "all 600 rows have a missing value"),
        (changed("glasses", "on", True), "score ~ glasses", {}, "glasses is constant"),
        ([], "score ~ log(glasses)", {}, "needs numbers"),
        ([], "score ~ height", {}, "no column named height; the columns found are subject, "),
        ([], "score ~ glasses", {"base": {"glasses": "no"}}, "its levels are off, on"),
        ([], "score ~ blur", {"base": {"blur": "low"}}, "must be a number"),
        ([], "score ~ blur", {"factors": ["camera"]}, "not among the predictors"),
        ([], "score ~ blur", {"family": "poisson"}, "gaussian or binomial"),
        ([], "score ~ blur", {"quadrature": 9}, "exactly one random intercept"),
        ([], "cbind(score, camera) ~ blur", {}, "must be a count"),
        ([], None, {}, "needs a formula"),
        (ROW.alias("id"), "rank1 ~ blur + (1 | id)", {}, "one row in each group"),
        (pl.lit("a").alias("site"), "rank1 ~ blur + (1 | site)", {}, "only one group"),
        ([], "score ~ gender + (1 | gender)", {}, "a fixed factor too"),
        ((ROW // 10 % 2).alias("rank1"), "rank1 ~ blur + (1 | subject)", {}, "never varies within"),
        ([], "rank1 ~ blur", {"match_threshold": 0.5}, "need score events"),
        (ROW.alias("id"), "score ~ factor(id)", {}, "over the limit of 500"),
        ((2 * pl.col("blur")).alias("score"), "score ~ blur", {}, "exactly"),
        (
            (pl.col("blur") < 2).alias("rank1"),
            "rank1 ~ glasses + blur",
            {},
            "separation.* from blur,",
        ),
        ((pl.col("blur") < 2).alias("rank1"), "rank1 ~ blur + (1 | subject)", {}, "separation"),
        (pl.col("rank1") * pl.col("blur"), "rank1 ~ blur", {"family": "binomial"}, "not binary"),
        ((pl.col("rank1") * (ROW % 3)).alias("x"), "rank1 ~ x + blur", {}, "separation.* from x,"),
        (changed("rank1", "1", pl.col("glasses") == "on"), "rank1 ~ glasses", {}, "separation"),
        (
            changed("rank1", "1", (pl.col("glasses") == "on") & (pl.col("gender") == "female")),
            "rank1 ~ gender * glasses",
            {},
            "separation: rank1 is 1 in all .* gender is female and glasses is on",
        ),
    ],
)
def test_what_cannot_be_estimated_is_refused(trials, change, formula, options, cause):
    """No estimates are given, and the message names the cause."""
    with pytest.raises(InputError, match=cause):
        analyze(trials.with_columns(change), formula, **options)


def test_too_few_rows():
    """A line through two points has no error to measure."""
    with pytest.raises(InputError, match="too few"):
        analyze({"y": [1.5, 2], "x": [1, 3]}, "y ~ x")


def test_rows_with_missing_values_are_counted_by_column(trials):
    """They are dropped, as in R, and the result says how many and why."""
    holed = trials.with_columns(changed("blur", "NA", ROW < 7), changed("glasses", None, ROW == 9))
    result = analyze(holed, "score ~ blur + glasses")
    whole = analyze(trials.filter(ROW >= 7, ROW != 9), "score ~ blur + glasses")
    assert result.messages == ["Dropped 8 of 600 rows for missing values: blur in 7, glasses in 1."]
    assert result.coefficients == pytest.approx(whole.coefficients)


def test_a_level_with_one_outcome_is_named_and_set_aside(trials):
    """Its effect is infinite; the other levels' effects are what they are without it."""
    rare = trials.with_columns(changed("camera", "kiosk", ROW < 3), changed("rank1", "0", ROW < 3))
    result = analyze(rare, "rank1 ~ camera")
    rest = analyze(trials[3:], "rank1 ~ camera", factors=["camera"])
    assert "Separation: rank1 is 0 in all 3 rows where camera is kiosk" in result.messages[0]
    assert result.coefficients == pytest.approx(rest.coefficients)


def test_aliased_terms_are_named_and_get_no_effect(trials):
    """Two columns that say the same cannot be told apart, but the others can be."""
    twice = trials.with_columns(specs=pl.col("glasses").replace({"on": "yes", "off": "no"}))
    result = analyze(twice, "score ~ glasses + specs + blur")
    assert result.coefficients["specsyes"] is None
    assert "Aliased, and so not estimated: specsyes" in result.messages[0]
    assert {e.predictor for e in [*result.effects, *result.comparisons]} == {"blur"}
    assert "aliased" in str(result)


def test_an_empty_cell_gets_no_estimate(trials):
    """A combination that never occurs is not filled in."""
    holed = trials.filter((pl.col("gender") == "male") | (pl.col("glasses") == "off"))
    cells = analyze(holed, "rank1 ~ gender * glasses").interactions["gender:glasses"]
    assert len(cells) == 3
    assert {"gender": "female", "glasses": "on"} not in [cell.at for cell in cells]


def test_integer_codes_can_be_factors(trials):
    """Unmarked codes get a note; marked ones get levels in numeric order."""
    coded = trials.with_columns(pl.col("camera") + 8)
    assert "--factor camera" in analyze(coded, "score ~ camera").messages[0]
    marked = analyze(coded, "score ~ camera", factors=["camera"])
    assert marked.levels == {"camera": ["9", "10", "11"]}
    assert "factor(camera)11" in analyze(coded, "score ~ factor(camera)").coefficients


def test_a_spreadsheets_spelling_gives_the_same_fit(trials, tmp_path):
    """A title, semicolons, decimal commas, capitals and words for the outcome change nothing."""
    formula = "rank1 ~ glasses + blur + (1 | subject)"
    typed = trials.with_columns(
        pl.col("rank1").replace_strict({1: "Yes", 0: "no"}),
        pl.when(ROW > 300).then(pl.col("glasses").str.to_uppercase()).otherwise("glasses"),
    ).rename(str.title)
    text = typed.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    (tmp_path / "typed.csv").write_text(f"March trials\r\n\r\n{text}", "utf-8-sig")
    trials.write_parquet(tmp_path / "clean.parquet")
    one, other = (analyze(tmp_path / name, formula) for name in ("typed.csv", "clean.parquet"))
    assert one.coefficients == pytest.approx(other.coefficients)


def test_none_is_a_level_and_an_enum_keeps_its_order(trials):
    """A level may be called none, and a declared order picks the reference."""
    named = pl.col("glasses").replace({"off": "none", "on": "dark"})
    result = analyze(trials.with_columns(named.cast(pl.Enum(["none", "dark"]))), "score ~ glasses")
    assert (result.n, result.levels) == (600, {"glasses": ["none", "dark"]})


def test_a_dot_leaves_out_what_no_model_can_use(trials):
    """Ids, constants and mostly empty columns are named, and not fitted."""
    wide = trials.drop("rank1", "camera").with_columns(site=1, age=pl.when(ROW < 9).then(ROW))
    result = analyze(wide, "score ~ .")
    assert result.formula == "score ~ gender + glasses + blur"
    assert [message.split()[0] for message in result.messages] == ["subject", "site", "age"]


def test_functions_of_columns(trials):
    """log, scale and powers give least squares on the transformed values."""
    result = analyze(trials, "log(score) ~ scale(blur) + I(blur^2)")
    blur = trials["blur"].to_numpy()
    matrix = np.column_stack([blur**0, (blur - blur.mean()) / blur.std(ddof=1), blur**2])
    expected = np.linalg.lstsq(matrix, np.log(trials["score"].to_numpy()))[0]
    assert list(result.coefficients.values()) == pytest.approx(expected)


def test_a_missing_source_of_variation_is_named():
    """When a configuration suits some subjects and not others, the plain model is too sure."""
    random = np.random.default_rng(4)
    subject, config = np.indices((40, 4)).reshape(2, -1)
    ease = random.normal(0, 1, 40)[subject] + random.normal(0, 1, 160)
    wins = random.binomial(30, 1 / (1 + np.exp(-ease)))
    table = {"subject": subject, "config": config, "wins": wins, "losses": 30 - wins}
    formula = "cbind(wins, losses) ~ factor(config) + (1 | subject)"
    assert analyze(table, formula).messages[0].startswith("Overdispersion")
    assert analyze(table, f"{formula} + (1 | subject:config)").messages == []


def test_spellings_of_a_level_are_merged(trials):
    """Case, a full stop and Unicode form make no new level, wherever the spellings sort."""
    spellings = {0: "café", 1: "cafe\u0301", 2: "CAFÉ.", 3: "cafeteria"}
    typed = trials.with_columns(site=(ROW % 4).replace_strict(spellings))
    result = analyze(typed, "score ~ site", refits=0)
    assert list(result.balance["site"].counts.values()) == [150, 450]
    assert "merged" in result.messages[0]
