// SPDX-License-Identifier: MIT
// Writing KIND to /sys/module/faults/parameters/kind makes the kernel report a fault in plant_KIND.
#include <linux/module.h>
#include <linux/timer.h>

static volatile int zero;
static int *volatile nothing;

static noinline int plant_bug(void)
{
	BUG_ON(!zero);
	return zero;
}

static noinline int plant_division(void)
{
	return 100 / zero;
}

static noinline int plant_wild_read(void)
{
	return 1 + nothing[64];
}

static noinline int plant_overflow(int depth)
{
	volatile char room[200];

	room[0] = depth;
	return zero ? 0 : plant_overflow(depth + 1) + room[0];
}

static noinline int plant_lockup(void)
{
	unsigned long end = jiffies + 30 * HZ;

	preempt_disable();
	while (time_before(jiffies, end))
		cpu_relax();
	preempt_enable();
	return zero;
}

static noinline void plant_interrupt(struct timer_list *timer)
{
	*nothing = 1;
}

static DEFINE_TIMER(faults_timer, plant_interrupt);

static int faults_set(const char *text, const struct kernel_param *param)
{
	int result = 0;

	if (sysfs_streq(text, "bug"))
		result = plant_bug();
	if (sysfs_streq(text, "division"))
		result = plant_division();
	if (sysfs_streq(text, "wild_read"))
		result = plant_wild_read();
	if (sysfs_streq(text, "overflow"))
		result = plant_overflow(0);
	if (sysfs_streq(text, "lockup"))
		result = plant_lockup();
	if (sysfs_streq(text, "interrupt"))
		result = mod_timer(&faults_timer, jiffies + HZ / 2);
	pr_info("faults: %d\n", result);
	return 0;
}

static const struct kernel_param_ops faults_ops = { .set = faults_set };
module_param_cb(kind, &faults_ops, NULL, 0200);

MODULE_DESCRIPTION("Makes the kernel print each kind of report");
MODULE_LICENSE("Dual MIT/GPL");
