"""Jobs for operators that touch many threads."""
