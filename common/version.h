#pragma once

#define INVGRID_VERSION "0.1.0"
