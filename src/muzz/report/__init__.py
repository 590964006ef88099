"""A campaign's results, as text, JSON, HTML, SARIF and JUnit."""
