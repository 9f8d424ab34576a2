/* Recurra's C API. Include this header; each header below is the manual of its part. */
#ifndef RECURRA_RECURRA_H
#define RECURRA_RECURRA_H

#include "recurra/base.h"
#include "recurra/frozen.h"
#include "recurra/rnn.h"
#include "recurra/transducer.h"
#include "recurra/weights.h"

#endif
