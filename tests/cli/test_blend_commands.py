import json


def test_train_and_info_show_the_members(run, penguins):
    trained = run("train penguins.csv --target species --learner auto --no-holdout -o blend").out
    facts = json.loads(run("info blend --json").out)
    assert facts["out_of_fold"]["rows"] == len(penguins)
    for text in trained, run("info blend").out:
        assert all(member["name"] in text for member in facts["members"])
        assert ("holds training rows" in text) == facts["holds_training_rows"]
    kernels = [member["weight"] for member in facts["members"] if "kernel" in member["name"]]
    assert facts["holds_training_rows"] == any(kernels)
    predicted = run("predict blend penguins.csv").table
    assert (predicted["prediction"] == penguins["species"]).mean() > 0.97
