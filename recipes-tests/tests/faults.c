/* Nineteen in twenty page faults are in many_faults, and most of the time is in few_faults. */
#include <sys/mman.h>

#define PAGE 4096
#define FRAME __attribute__((noipa))

static char *fresh_pages(long count)
{
	char *pages = mmap(0, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(pages, count * PAGE, MADV_NOHUGEPAGE);
	return pages;
}

FRAME void few_faults(long count)
{
	volatile char *pages = fresh_pages(count);

	for (long i = 0; i < count; i++) {
		pages[i * PAGE] = 1;
		for (volatile int k = 0; k < 300000; k++)
			;
	}
}

FRAME void many_faults(long count)
{
	volatile char *pages = fresh_pages(count);

	for (long i = 0; i < count; i++)
		pages[i * PAGE] = 1;
}

int main(void)
{
	few_faults(1000);
	many_faults(19000);
	return 0;
}
