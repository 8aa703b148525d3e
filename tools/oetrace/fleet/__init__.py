"""Group the incidents, cores and logs of many devices and releases."""
