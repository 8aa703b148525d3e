"""The framing of the files that both the recorder and the host look into. The standard library is all they use."""
