# A program, a library that it links and a plugin that it loads. Build it in another folder with make -f.
VPATH = $(dir $(firstword $(MAKEFILE_LIST)))

all: wl plugin.so

wl: main.cpp wl.h libwork.so
	$(CXX) $(CXXFLAGS) -fPIE -pie -o $@ $< $(LDFLAGS) -L. -lwork -pthread -Wl,-rpath,'$$ORIGIN'

%.so: %.cpp wl.h
	$(CXX) $(CXXFLAGS) -fPIC -shared -o $@ $< $(LDFLAGS) -Wl,-soname,$@
