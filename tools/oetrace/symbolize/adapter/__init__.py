"""All that knows symbolic and pyelftools. It leans on their insides, so pyproject.toml bounds their versions."""
