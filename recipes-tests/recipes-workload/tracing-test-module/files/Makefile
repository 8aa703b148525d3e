obj-m := fault.o spin.o

all:
	$(MAKE) -C $(KERNEL_SRC) M=$(CURDIR) modules

modules_install clean:
	$(MAKE) -C $(KERNEL_SRC) M=$(CURDIR) $@
