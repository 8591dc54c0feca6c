import subprocess
import sys


def test_the_new_project_passes_its_own_tests(hwe, engine, tmp_path):
    project = tmp_path / "my agent"
    hwe("init", project)
    command = [sys.executable, "-m", "pytest", "-q"]
    tested = subprocess.run(command, cwd=project, env=engine.env, capture_output=True, text=True)
    assert "4 passed" in tested.stdout, tested.stdout


def test_nothing_is_overwritten(hwe, tmp_path):
    (tmp_path / "agent.py").write_text("mine")
    assert "exists already" in hwe("init", tmp_path, status=1).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("agent.py", "mine")]
