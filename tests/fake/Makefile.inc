fake_tests +=
