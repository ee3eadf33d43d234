"""The course: labs, exam practice and the lessons."""
