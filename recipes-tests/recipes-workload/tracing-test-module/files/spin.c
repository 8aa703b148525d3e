// SPDX-License-Identifier: MIT
// Writing N to /sys/module/spin/parameters/millions spins for N million rounds. Tests assert on the line numbers.
#include <linux/module.h>
#include <linux/sched.h>

static __always_inline u32 spin_mix(u32 x)
{
	for (u32 i = 0; i < 1000000; i++) { x ^= x << 13; x ^= x >> 17; x ^= x << 5; OPTIMIZER_HIDE_VAR(x); }
	return x;
}

static int spin_set(const char *text, const struct kernel_param *param)
{
	u32 millions, x = 7;
	int error = kstrtou32(text, 10, &millions);

	while (!error && millions--) {
		x = spin_mix(x);
		cond_resched();
	}
	return error;
}

static const struct kernel_param_ops spin_ops = { .set = spin_set };
module_param_cb(millions, &spin_ops, NULL, 0200);

// In the file, these two start at address 0 just as spin_set does.
static int __init spin_init(void)
{
	return spin_mix(1) ? 0 : -EINVAL;
}

static void __exit spin_exit(void)
{
	pr_info("spin: %u\n", spin_mix(2));
}

module_init(spin_init);
module_exit(spin_exit);
MODULE_DESCRIPTION("Burns CPU time inside a module");
MODULE_LICENSE("Dual MIT/GPL");
