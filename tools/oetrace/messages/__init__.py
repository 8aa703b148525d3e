"""The protobuf messages that both readers and writers use."""
