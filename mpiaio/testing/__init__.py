"""The pytest plugin: `@pytest.mark.mpiaio(ranks=4)` runs a test on real ranks."""
