"""opscope inside training frameworks. A framework is imported only when its class is asked for."""
